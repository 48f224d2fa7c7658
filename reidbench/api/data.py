from reidbench.api.datasets import DataReport as DataReport  # moved
from reidbench.api.datasets import SavedData as SavedData  # moved
from reidbench.api.datasets import check_data as check_data  # moved
from reidbench.api.datasets import fetch_data as fetch_data  # moved
from reidbench.api.datasets import simulate_data as simulate_data  # moved
from reidbench.api.import_data import import_data as import_data  # moved
from reidbench.api.import_data import review_data as review_data  # moved
