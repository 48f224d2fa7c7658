"""The tuned constants of tracking. They were chosen on M3SVD, with `benchmarks/tracking.py`."""

# The detector's scores
POSSIBLE, LIKELY, SURE = 0.5, 0.8, 0.95

# Showing frames to the detector
FRAMES_IN_A_STRETCH = 30  # they are cached together, and share a polarity
TRIAL_FRAMES = 3  # of a stretch, on which the other polarity is tried
THUMBNAIL = (80, 60)
MOST_STILL_CHANGE = 6  # grey levels, in any pixel of the thumbnail
LEAST_SPAN, MOST_GAIN = 96, 8  # the grey levels that a flat thermal frame is widened to, and the limit

# Warm figures. The rows of four move a box's corners, in its own widths and heights.
MIDDLE, BAND = (0.2, 0.1, -0.2, -0.1), (-0.3, -0.1, 0.3, 0.1)
SHIFTS = ((0.5, 0, 0.5, 0), (-0.5, 0, -0.5, 0), (0, 0.3, 0, 0.3), (0, -0.3, 0, -0.3))
RESIZES = ((0.25, 0.25, -0.25, -0.25), (-0.35, -0.35, 0.35, 0.35))
LEAST_CONTRAST = 4  # grey levels between a figure and its surroundings
BOXES_JUDGED = 20  # where a sample of boxes decides

# Optical flow
FRAMES_FOR_A_DETECTION = 4  # the flow carries the boxes through the others
FLOW_WIDTH = 960  # larger frames are shrunk to it
FLOW_WINDOW, FLOW_LEVELS = (11, 11), 3

# Which detection continues which track
PART_INSIDE, PART_OFFSET = 0.85, 0.15  # a part lies so far inside the whole, and has its head so near
PATIENCE = 1.5  # seconds for which a missed person's track may go on
LEAST_OVERLAP = 0.25  # IoU between where a person should be, and the detection
MOST_CHANGE = 22.0  # of look, in CIELAB units, from one detection to the next
MOST_CHANGE_UNSEEN = 14.0  # the same, after the person was missed
MOST_THERMAL_CHANGE_UNSEEN = 20.0  # the same in thermal footage, whose contrast within a person is greater
MOST_RESIZE = 1.5  # of a box's height
MOST_COST = 1.2  # what the overlap lacks, plus the change of look as a share of the most allowed
LEAST_LEAD = 0.12  # of a match's cost, over that of any rival
LEAST_LEAD_OVER_SPARE = 0.6  # the same, over a track or detection that is left without a match
MISSES_WHILE_MERGED = 2

# Which tracks and boxes are kept
FEWEST_SURE = 2  # detections in a track
MANY_CHANCES = 15  # detections in a track
LEAST_HEIGHT = 32  # pixels
LEAST_SEARCHED_HEIGHT = 20  # pixels
LEAST_UPRIGHT = 1.3  # a box's height in widths; a lone head or a group has less
LONGEST_PAUSE = 10.0  # seconds for which a standing person may be missed, in a search
EDGE = 0.004  # of the frame; a box this near its edge is cut off
MOST_HIDDEN = 0.4  # of a box
FEWEST_CROPS, MOST_CROPS = 3, 100  # in a track

# Combining the two cameras
LEAST_IN_VIEW = 0.95  # of a box
LEAST_OVERLAP_ACROSS_CAMERAS = 0.3  # IoU
MOTIONLESS = 0.7  # the least IoU of a poster's boxes with their median
COLOUR_PREFERENCE = 2.0  # how many times longer a thermal track must be, to replace a colour one

# Checking given boxes
FRAMES_EXAMINED = 12  # the detector is shown every other one
SAME_PERSON_IOU = 0.5
GOOD_FIT, CLEAR_LEAD = 0.5, 0.3  # shares of the boxes that hold someone
FIGURES_TO_CONFIRM, FIGURES_TO_REFUSE = 4, 8  # in different places; fewer could be there by chance
USUAL_SHAPE = (1.2, 5.0)  # the height of a person's box, in widths
