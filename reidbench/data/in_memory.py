from reidbench.data.io.decode import image_from as image_from  # moved
