"""Search a gallery of images and videos for the people of some probes."""
