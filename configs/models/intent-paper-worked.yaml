# The evidence network of Electronics 2023, 12(2), 318, set up as its worked example (section 4.4) was computed:
# rows (M, M, H) and (L, M, H) of Table 2 change places, cases without a row are dropped, and pignistic
# probabilities pass between the layers. For anything but repeating that example, use intent-paper.
format: 1
name: intent-paper-worked
description: Target intention from range, azimuth, velocity and warning, by the paper's own procedure.
procedure: paper

outputs:
  TI: {max_ignorance: 0.9}  # few rows are printed, so ignorance is high even on good readings

inputs:
  R:
    description: Range. The paper's own clouds, between which most readings are ignorance.
    clouds:
      H: {ex: 200, en: 1, he: 0.2}
      M: {ex: 150, en: 1, he: 0.2}
      L: {ex: 100, en: 1, he: 0.2}
  A:
    description: Azimuth. Assumed clouds, since the paper gives none.
    clouds:
      H: {ex: 200, en: 20, he: 2, open: above}
      M: {ex: 150, en: 20, he: 2}
      L: {ex: 100, en: 20, he: 2, open: below}
  V:
    description: Velocity. Assumed clouds, since the paper gives none.
    clouds:
      H: {ex: 200, en: 20, he: 2, open: above}
      M: {ex: 150, en: 20, he: 2}
      L: {ex: 100, en: 20, he: 2, open: below}
  W:
    description: Warning. The paper does not spell out the states of W, PO and TI.
    states: [N, S, T]

evidence:
  PO:
    description: Entity action (Table 2).
    states: [F, Y, P]
    tables:
      - parents: [R, A, V]
        rows:
          L, H, H: F
          L, M, H: {F: 0.5513, Y: 0.1378, F|Y: 0.3109}
          M, M, H: {F: 0.3491, Y: 0.2327, F|Y: 0.4182}
          M, L, H: {Y: 0.3491, P: 0.2327, Y|P: 0.4182}
  EO:
    description: Electromagnetic action (Table 3).
    states: [H, L]
    tables:
      - parents: [W]
        rows:
          N: {H: 0.1378, L: 0.5513, H|L: 0.3109}
          S: {H: 0.3491, L: 0.2327, H|L: 0.4182}
          T: H
  TI:
    description: Target intention (Table 4).
    states: [A, C, L]
    tables:
      - parents: [PO, EO]
        rows:
          F, H: A
          Y, H: {A: 0.5513, C: 0.1378, A|C: 0.3109}
          P, L: {C: 0.1378, L: 0.5513, C|L: 0.3109}
