from reidbench.video.track_formats import read_mot as read_mot  # moved
