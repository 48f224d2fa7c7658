from reidbench.video.m3svd import M3svd as M3svd  # moved
