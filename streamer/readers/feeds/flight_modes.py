"""The names of flight modes. A PX4 mode has the same name in a ULog and in a heartbeat.

The numbers are those of PX4's VehicleStatus.msg and px4_custom_mode.h. pymavlink has ArduPilot's.
"""

_PX4_MODES = {
    # name: (nav_state, main mode, submode)
    "MANUAL": (0, 1, 0),
    "ALTCTL": (1, 2, 0),
    "POSCTL": (2, 3, 0),
    "MISSION": (3, 4, 4),
    "LOITER": (4, 4, 3),
    "RTL": (5, 4, 5),
    "POSITION_SLOW": (6, 3, 2),
    "GUIDED_COURSE": (7, 4, 19),
    "ALTITUDE_CRUISE": (8, 11, 0),
    "ACRO": (10, 5, 0),
    "DESCEND": (12, None, None),
    "TERMINATION": (13, 10, 0),
    "OFFBOARD": (14, 6, 0),
    "STABILIZED": (15, 7, 0),
    "RATTITUDE": (16, 8, 0),
    "TAKEOFF": (17, 4, 2),
    "LAND": (18, 4, 6),
    "FOLLOWME": (19, 4, 8),
    "PRECLAND": (20, 4, 9),
    "ORBIT": (21, 3, 1),
    "VTOL_TAKEOFF": (22, 4, 10),
    "RTGS": (None, 4, 7),
    **{f"EXTERNAL{number}": (22 + number, 4, 10 + number) for number in range(1, 9)},
}
_NAMES_BY_NAV_STATE = {nav_state: name for name, (nav_state, _, _) in _PX4_MODES.items()}
_NAMES_BY_CUSTOM_MODE = {(main, sub): name for name, (_, main, sub) in _PX4_MODES.items()} | {(4, 0): "AUTO"}
_LEGACY_NAMES_BY_NAV_STATE = _NAMES_BY_NAV_STATE | {6: "RTL", 7: "RTGS", 8: "LAND", 9: "DESCEND", 11: "LAND"}
"""Before PX4 1.14, the numbers 6 to 9 were failsafe modes."""

COPTER_TYPE, PLANE_TYPE = 2, 1
_PLANE_TYPES = frozenset({PLANE_TYPE, *range(19, 26)})
"""The MAV_TYPEs of fixed-wing and VTOL aircraft."""


def get_px4_nav_state(nav_state: int, is_legacy: bool) -> str:
    """Return the name of `vehicle_status.nav_state`. `is_legacy` selects the numbers before PX4 1.14."""
    return (_LEGACY_NAMES_BY_NAV_STATE if is_legacy else _NAMES_BY_NAV_STATE).get(nav_state, f"mode {nav_state}")


def get_px4_custom_mode(custom_mode: int) -> str:
    """Return the name of a PX4 heartbeat's `custom_mode`. An unknown submode has the name of its main mode."""
    main, sub = custom_mode >> 16 & 0xFF, custom_mode >> 24 & 0xFF
    return _NAMES_BY_CUSTOM_MODE.get((main, sub)) or _NAMES_BY_CUSTOM_MODE.get((main, 0), f"mode {main}")


def get_ardupilot_mode(vehicle_type: int, mode_number: int) -> str:
    """Return the name of an ArduPilot mode, which depends on the MAV_TYPE `vehicle_type`."""
    from pymavlink import mavutil

    names = mavutil.mode_mapping_bynumber(PLANE_TYPE if vehicle_type in _PLANE_TYPES else vehicle_type) or {}
    return str(names.get(mode_number, f"mode {mode_number}"))


def get_vehicle_class(vehicle_type: int) -> str:
    """Return "plane" for the MAV_TYPE of a fixed-wing or VTOL aircraft, and otherwise "other"."""
    return "plane" if vehicle_type in _PLANE_TYPES else "other"
