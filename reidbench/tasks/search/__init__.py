"""Search a gallery for the people of some probes, and calibrate that search. In the order of a search:

    probes        turns files into crops of one person each
    files         finds the gallery's images and videos
    videos        finds the tracks in a video
    gallery       joins those into the items that can be matches
    ranking       orders the items by distance
    rules         decides whether the calibration applies, and which matches are accepted. New rules go there.
    answers       runs these steps, and gives the `results`
    picture       draws them

`calibrating` makes a `calibration`, by trial searches among the validation people.
"""
