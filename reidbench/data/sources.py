from reidbench.data.open import files_of as files_of  # moved
