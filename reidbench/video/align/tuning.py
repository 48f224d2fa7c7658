"""The tuned constants of alignment. They were chosen on M3SVD, with `benchmarks/alignment.py`.

Pixels are those of an excerpt, each of which is two pixels of a 640-pixel frame. Grey levels are of 255.
"""

import numpy as np

# Edges
EDGE_NEIGHBOURHOOD = (9, 9)  # pixels, whose contrast scales a gradient
EDGE_NOISE = 0.75  # grey levels a pixel; fainter gradients count for little

# Excerpts
EXCERPT_SIDE = 320  # pixels on the long side
WINDOW = 20.0  # seconds of thermal footage in one excerpt
TIME_REACH = 15.0  # seconds of visible footage on either side of it
FURTHER_OFFSETS = (30.0, -30.0, 60.0, -60.0)  # around which to look next; together they reach over a minute
MOST_WINDOWS, PROBES_FOR_A_WINDOW = 5, 8
VISIBLE_RATE, THERMAL_RATE = 30.0, 10.0  # the most frames a second
MOST_FLAT = 0.6  # of a picture that is not blank; M3SVD's clips, with smoke and sky, have under 0.15
LEAST_SIDE, LEAST_SECONDS = 200, 2.0  # pixels in which edges can be matched, and footage that can be timed
SLOWED_RATE = 5.0  # frames a second, at which shorter footage is examined
GLIMPSES, GLIMPSE, GLIMPSE_REACH, GLIMPSE_RATE = 3, 2.5, 0.5, 15.0  # as above, for footage that seems aligned

# The search for rough mappings
STILL_SEARCH_SIDE, MOVING_SEARCH_SIDE = 128, 80  # pixels on the long side
ZOOMS = np.geomspace(0.35, 1.7, 46)  # the thermal view's long side, over the visible one's
TILTS = (-7.5, -5, -2.5, 0, 2.5, 5, 7.5)  # degrees
RIGHT_ANGLES = [turn + tilt for turn in (90, 180, 270) for tilt in (-2.5, 0, 2.5)]
STRETCHES = np.geomspace(0.6, 1 / 0.6, 23).tolist()  # a thermal pixel's width over its height
RIVAL_STRETCHES = np.geomspace(0.5, 2, 37)  # factors of a match's width or height, tried against it
LEAST_OVERLAP = 0.6  # of the smaller view
CANDIDATES_REFINED, CANDIDATES_TIMED = 20, 3
MOST_LEAD_WHEN_TIMED = 1.5  # of the best candidate's edge score over another's
LEAST_STEADINESS = 0.6  # below it, the rig is taken to move
LEAST_SEARCHED_ACTIVITY = 1.0  # seconds of movement, for a search by movement alone
SLICE_SECONDS, PICTURES_IN_A_SLICE, MOST_THERMAL_SLICES = 0.25, 2, 40
SCENERY_SLICES = 7  # what stays put for this long, such as slow smoke, is not movement
DEPARTURE_NOISE = 8.0  # grey levels, up to which a thermal pixel's departure from its mean counts for little

# Refining a mapping
BLOCK, REACH = 16, 4  # pixels: a block's side, and the largest shift tried
FIELD_BLUR = 1.0  # wipes out the grid that video compression leaves in both pictures
BORDER = 3  # pixels beside a frame's border, where its edges cannot be trusted
CONSENSUS_MAPPINGS, CONSENSUS_WEIGHTINGS = 3000, 200
NEARLY_AS_GOOD = 0.95  # a mapping with no tilt is preferred down to this share of the score
CLEARLY_BETTER = 1.15  # and a stretched one only from this share

# Timing
TIMING_SIDE = 107  # pixels on the long side
SCENERY_SECONDS = 0.8  # what stays put for this long is not movement
CHANGE_NOISE = 4.0  # grey levels, up to which a thermal pixel's change counts for little
PEAK_WIDTH = 0.5  # seconds to either side of an offset that still share in its agreement
NO_OFFSET = 0.05  # seconds
MOST_PAIRS = 48  # of frames whose moving edges refine a mapping
LEAST_RIVALS = 10  # other offsets, against which the best one is scored
LIKELY_MOTION_SCORE, LIKELY_MOTION_LEAD = 6.0, 1.4
SURE_MOTION_SCORE, SURE_MOTION_LEAD = 10.0, 2.5

# The verdict
MOST_MISMATCH = 0.01  # between frame rates, or between shapes, that count as equal
LEAST_EDGE_SCORE = 12.0  # in support of a mapping that was expected anyway
LEAST_JOINT_SCORE = 15.0  # of still and moving edges together, for any match
LEAST_ESTIMATE_SCORE = 17.0  # for an estimate that is used without asking
SURE_EDGE_SCORE, SURE_EDGE_LEAD = 20.0, 1.3  # for a mapping that no movement confirms
MOST_UNCERTAINTY, MOST_SKEW = 0.43, 0.7  # pixels
SAME_PLACE, REGISTERED, NEAR = 0.5, 1.5, 4.0  # pixels between two mappings
LEAST_SHARE_WHEN_NEAR = 0.7  # of the best edge score, for an expected mapping to stand
LEAST_SHARE_ELSEWHERE = 0.8  # of the first stretch's edge score, for another stretch to need no search
FRAMES_IN_STEP = 1.5  # between two offsets that count as equal
LEAST_SCORE_AT_ZERO = 4.0  # of movement, in support of an offset of 0 that was expected anyway
LEAST_ACTIVITY = 2.0  # seconds of movement, which ought to show in both videos
LEAST_CLOCK_TOLERANCE = 0.07  # seconds
MOST_DRIFT = 0.1

# Matching points, in frame widths
LEAST_POINT_SPREAD = 0.02  # points that lie closer to one line leave the mapping open
MOST_POINT_RESIDUAL = 0.02
