"""Scripted flights, and their encoding as a PX4 log, an ArduPilot log or ArduPilot telemetry.

The flights are kinematic: a script states the speeds and angles of each phase, and no dynamics are simulated.
"""

import math
import random
from dataclasses import dataclass, replace

from support.flight_log_samples import encode_dataflash, encode_heartbeat, encode_packet, encode_tlog, encode_ulog

STEP_SECONDS = 0.25
START_SECONDS = 100.0
_METRES_PER_DEGREE = 111_320
_MODE_NUMBERS = {  # PX4's nav_state, ArduCopter's mode and ArduPlane's mode
    "acro": (10, 1, 4),
    "position": (2, 5, 7),
    "mission": (3, 3, 10),
    "return": (5, 6, 11),
}


@dataclass(frozen=True)
class State:
    """Distances are in m, speeds in m/s, and angles in degrees."""

    t: float = START_SECONDS
    mode: str = "position"
    armed: bool = False
    landed: bool = True
    failsafe: bool = False
    fixed_wing: bool = False
    north: float = 0.0
    height: float = 0.0
    speed: float = 0.0
    sink_rate: float = 0.0
    roll: float = 0.0
    pitch: float = 0.0
    roll_rate: float = 0.0
    roll_error: float = 0.0
    path_error: float = 0.0
    altitude_error: float = 0.0
    stick: float = 0.0
    """The roll stick, from -1 to 1."""


class Flight:
    """A script that starts disarmed on the ground. `add_phase` keeps every value that it is not given."""

    def __init__(self, **initial_values):
        self.states = [State(**initial_values)]
        self.add_phase(2)

    @property
    def elapsed_seconds(self):
        return self.states[-1].t - START_SECONDS

    def add_phase(self, seconds, **values):
        state = replace(self.states[-1], **values)
        for _ in range(round(seconds / STEP_SECONDS)):
            state = replace(
                state,
                t=state.t + STEP_SECONDS,
                north=state.north + state.speed * STEP_SECONDS,
                height=max(state.height - state.sink_rate * STEP_SECONDS, 0),
                roll=math.remainder(state.roll + state.roll_rate * STEP_SECONDS, 360),
            )
            self.states.append(state)
        return self

    def take_off(self, height=20, mode="position"):
        self.add_phase(2, armed=True, mode=mode).add_phase(height / 2, landed=False, sink_rate=-2)
        return self.add_phase(2, sink_rate=0)

    def land(self, sink_rate=1.0):
        self.add_phase(self.states[-1].height / sink_rate, speed=0, sink_rate=sink_rate, roll=0, roll_rate=0)
        return self.stop()

    def stop(self, **values):
        """Come to rest on the ground, and disarm."""
        self.add_phase(2, **{"height": 0, "speed": 0, "sink_rate": 0, "roll_rate": 0} | values)
        return self.add_phase(2, landed=True).add_phase(3, armed=False)


def generate_mission(error_scale=1.0, takeover_count=0, seed=0):
    """Generate a mission of 100 s with up to 5 take-overs of 4 s. `error_scale` multiplies all tracking errors."""
    rng, flight = random.Random(seed), Flight().take_off(10, "mission")
    takeover_legs = rng.sample(range(1, 25, 2), 5)[:takeover_count]
    for leg in range(25):
        errors = {
            name: error_scale * rng.gauss(0, size) for name, size in (("path_error", 0.5), ("altitude_error", 0.3))
        }
        errors["roll_error"] = min(error_scale * abs(rng.gauss(0, 1)), 50)
        is_piloted = leg in takeover_legs
        flight.add_phase(4, mode="position" if is_piloted else "mission", stick=0.6 * is_piloted, speed=5, **errors)
    return flight.add_phase(4, mode="return").land()


def _create_quaternion(roll, pitch):
    roll, pitch = math.radians(roll) / 2, math.radians(pitch) / 2
    cos_roll, sin_roll, cos_pitch, sin_pitch = math.cos(roll), math.sin(roll), math.cos(pitch), math.sin(pitch)
    return [cos_roll * cos_pitch, sin_roll * cos_pitch, cos_roll * sin_pitch, -sin_roll * sin_pitch]


_ULOG_TOPICS = {
    "vehicle_status": ["arming_state", "nav_state", "failsafe", "vehicle_type"],
    "vehicle_land_detected": ["landed"],
    "vehicle_local_position_setpoint": ["x", "y", "z"],
    "vehicle_local_position": ["x", "y", "z", "vz"],
    "vehicle_attitude_setpoint": [f"q_d[{index}]" for index in range(4)],
    "vehicle_attitude": [f"q[{index}]" for index in range(4)],
    "vehicle_gps_position": ["fix_type", "latitude_deg", "longitude_deg", "vel_m_s", "satellites_used"],
    "estimator_status": ["vel_test_ratio", "pos_test_ratio", "solution_status_flags"],
    "battery_status": ["voltage_v", "remaining"],
    "manual_control_setpoint": ["roll"],
}


def encode_px4_log(flight, omitted_types=()):
    def list_values(state):
        return (
            [1 + state.armed, _MODE_NUMBERS[state.mode][0], state.failsafe, 1 + state.fixed_wing],
            [state.landed],
            [state.north, state.path_error, -state.height - state.altitude_error],
            [state.north, 0, -state.height, state.sink_rate],
            _create_quaternion(state.roll - state.roll_error, state.pitch),
            _create_quaternion(state.roll, state.pitch),
            [3, 10 + state.north / _METRES_PER_DEGREE, 20, state.speed, 16],
            [0.1, 0.1, 31],
            [16, 0.8],
            [state.stick],
        )

    messages = (
        (state.t, topic, 0, values)
        for state in flight.states
        for topic, values in zip(_ULOG_TOPICS, list_values(state), strict=True)
        if topic not in omitted_types
    )
    return encode_ulog(_ULOG_TOPICS, messages)


def encode_ardupilot_log(flight, omitted_types=()):
    firmware = b"ArduPlane" if flight.states[0].fixed_wing else b"ArduCopter"
    messages, previous = [(START_SECONDS, "MSG", {"Message": firmware + b" V4.5.7 (2a3dc4b7)"})], State(mode="")
    for state in flight.states:
        mode_number = _MODE_NUMBERS[state.mode][1 + state.fixed_wing]
        changes = {
            "mode": ("MODE", {"Mode": mode_number, "ModeNum": mode_number}),
            "armed": ("ARM", {"ArmState": state.armed}),
            "landed": ("EV", {"Id": 18 if state.landed else 28}),
            "failsafe": ("ERR", {"Subsys": 5, "ECode": state.failsafe}),
        }
        position = {"Lat": round((10 + state.north / _METRES_PER_DEGREE) * 1e7), "Lng": 200_000_000}
        angles = {"Roll": state.roll, "DesRoll": math.remainder(state.roll - state.roll_error, 360)}
        angles |= {"Pitch": state.pitch, "DesPitch": state.pitch}
        step_messages = [
            *(message for name, message in changes.items() if getattr(state, name) != getattr(previous, name)),
            ("GPS", {"Status": 3, "NSats": 16, "U": 1, "Spd": state.speed, "VZ": state.sink_rate} | position),
            ("XKF4", {"SV": 10, "SP": 10, "SS": 831}),
            ("BAT", {"Volt": 16, "CurrTot": 100, "RemPct": 80}),
            ("ATT", {name: round(100 * angle) for name, angle in angles.items()}),
            ("BARO", {"Alt": state.height}),
            ("CTUN", {"DAlt": state.height + state.altitude_error, "Alt": state.height}),
            ("PSCN", {"TPN": state.north, "PN": state.north}),
            ("PSCE", {"TPE": state.path_error}),
            ("RCIN", {"C1": round(1500 + 500 * state.stick), "C2": 1500, "C3": 1400, "C4": 1500}),
        ]
        messages += [(state.t, name, fields) for name, fields in step_messages if name not in omitted_types]
        previous = state
    return encode_dataflash(messages)


def list_packets(flight, omitted_types=()):
    """Return ArduPilot's telemetry of `flight`, as (seconds, packet) pairs."""
    packets = []
    for state in flight.states:
        status = 5 if state.failsafe else 3 if state.landed else 4
        mode_number, vehicle_type = _MODE_NUMBERS[state.mode][1 + state.fixed_wing], 1 if state.fixed_wing else 2
        packets.append((state.t, encode_heartbeat(mode_number, state.armed, type=vehicle_type, system_status=status)))
        position = {"lat": round((10 + state.north / _METRES_PER_DEGREE) * 1e7), "lon": 200_000_000}
        angles = {"roll": math.radians(state.roll), "pitch": math.radians(state.pitch)}
        messages = {
            "gps_raw_int": {"fix_type": 3, "satellites_visible": 16, "vel": round(100 * state.speed)},
            "global_position_int": position
            | {"relative_alt": round(1000 * state.height), "vz": round(100 * state.sink_rate)},
            "ekf_status_report": {"flags": 831, "velocity_variance": 0.1, "pos_horiz_variance": 0.1},
            "sys_status": {"voltage_battery": 16_000, "battery_remaining": 80},
            "nav_controller_output": {"nav_roll": state.roll - state.roll_error, "nav_pitch": state.pitch}
            | {"xtrack_error": state.path_error, "alt_error": state.altitude_error},
            "attitude": angles | {"time_boot_ms": round(1000 * state.t)},
            "rc_channels": {"chan1_raw": round(1500 + 500 * state.stick), "chan2_raw": 1500, "rssi": 255},
        }
        packets += [
            (state.t, encode_packet(name, **fields)) for name, fields in messages.items() if name not in omitted_types
        ]
    return packets


def encode_telemetry_log(flight, omitted_types=()):
    return encode_tlog(*list_packets(flight, omitted_types))


ENCODERS = {"ulog": encode_px4_log, "dataflash": encode_ardupilot_log, "tlog": encode_telemetry_log}


def _start_cruise(height=20, mode="position", speed=5):
    return Flight().take_off(height, mode).add_phase(5, speed=speed)


def _start_fixed_wing_cruise():
    return Flight(fixed_wing=True).take_off(20, "mission").add_phase(5, speed=16)


def _start_takeoff():
    return Flight().add_phase(2, armed=True).add_phase(1, landed=False, height=0.2)


def create_sound_flights():
    """Return flights that resemble a crash in some way, by name."""
    tailsitter = Flight(pitch=88).take_off().add_phase(20, speed=18, pitch=5, roll=50).add_phase(1, pitch=88, roll=0)
    return {
        "mission": generate_mission(),
        "hard landing": _start_cruise(8).land(sink_rate=4),
        "rolls": _start_cruise(mode="acro").add_phase(8, roll_rate=360).land(),
        "inverted pass": _start_cruise(3, "acro", 12).add_phase(8, roll=180).add_phase(2, roll=0).land(),
        "inverted hover": _start_cruise(2, "acro", 0).add_phase(10, roll=180).add_phase(2, roll=0).land(),
        "steep bank": _start_cruise(speed=25).add_phase(40, roll=75).add_phase(2, roll=0).land(),
        "log ends in a bank": _start_cruise(speed=25).add_phase(10, roll=75),
        "dive to a hover": _start_cruise(60, "acro", 0)
        .add_phase(4, sink_rate=12, pitch=-85)
        .add_phase(5, sink_rate=0, pitch=0)
        .land(),
        "dive, flare and landing": _start_cruise(37.5, "acro", 0)
        .add_phase(3, sink_rate=12)
        .add_phase(2, sink_rate=0)
        .land(0.5),
        "log ends in a high dive": _start_cruise(100, "acro").add_phase(2, sink_rate=12, pitch=-70),
        "turned over on a bench": Flight()
        .add_phase(3, armed=True, landed=False, height=0.8)
        .add_phase(15, roll=170, roll_error=160)
        .add_phase(2, roll=0, roll_error=0)
        .stop(),
        "turned over slowly on a bench, and disarmed": _start_takeoff()
        .add_phase(17, roll_rate=10, roll_error=90)
        .stop(),
        "turned over while idling": Flight().add_phase(3, armed=True).add_phase(5, roll=170).stop(),
        "braking just above the ground": _start_cruise(4, speed=10)
        .add_phase(3.5, sink_rate=1)
        .add_phase(0.5, sink_rate=0, pitch=40, speed=6)
        .add_phase(0.75, speed=1)
        .stop(pitch=0),
        "belly landing": _start_fixed_wing_cruise().add_phase(10, sink_rate=2).stop(),
        "parachute landing": _start_fixed_wing_cruise().add_phase(3.5, speed=4, sink_rate=5.7).stop(),
        "turned over after landing": _start_cruise().land().add_phase(15, roll=180),
        "tailsitter": tailsitter.add_phase(3, speed=0).land(),
    }


def create_crashes():
    """Return (flight, seconds from its start to the start of the crash) by name."""
    endings = {
        "tumbles and lies inverted": lambda flight: flight.add_phase(
            2, roll_rate=400, sink_rate=10, roll_error=90
        ).add_phase(8, roll=178, roll_rate=0, speed=0, sink_rate=0),
        "tumbles, and is disarmed on its side": lambda flight: flight.add_phase(2, roll_rate=400, sink_rate=10).stop(
            roll=95
        ),
        "falls upright": lambda flight: flight.add_phase(2, speed=0, sink_rate=10).stop(),
        "log ends at the impact": lambda flight: flight.add_phase(1.75, roll_rate=400, sink_rate=10),
        "hangs in a tree": lambda flight: flight.add_phase(40, roll=130, roll_error=120, speed=0),
    }
    scripts = {name: (_start_cruise(mode="mission"), add_ending) for name, add_ending in endings.items()}
    scripts |= {
        "flips at take-off": (_start_takeoff(), lambda flight: flight.add_phase(1, roll=175, roll_error=170).stop()),
        "log ends after a flip at take-off": (
            _start_takeoff(),
            lambda flight: flight.add_phase(2, pitch=85, roll_error=80),
        ),
        "drops upright from 4 m": (
            _start_cruise(4, speed=0),
            lambda flight: flight.add_phase(0.75, sink_rate=6).stop(),
        ),
        "flies upright into a slope": (_start_cruise(6, "mission", 10), lambda flight: flight.stop(height=6)),
        "tumbles, and comes to rest upright": (
            _start_cruise(2, speed=4),
            lambda flight: flight.add_phase(1, roll_rate=360, roll_error=90, sink_rate=2).stop(roll=0, roll_error=0),
        ),
        "fixed wing hits the ground without a flare": (
            _start_fixed_wing_cruise().add_phase(4, sink_rate=5),
            lambda flight: flight.stop(),
        ),
    }
    crashes = {}
    for name, (flight, add_ending) in scripts.items():
        crash_seconds = flight.elapsed_seconds
        crashes[name] = add_ending(flight), crash_seconds
    return crashes
