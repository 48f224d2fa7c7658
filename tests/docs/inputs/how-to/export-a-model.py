from readers_files import people, pictures

PROMISE = "assert np.allclose(features, probes, atol=1e-3) and gallery.shape == (2, probes.shape[1])"


def make(patch):
    people("my-people")
    pictures("probe.jpg", "thermal-crops/")
