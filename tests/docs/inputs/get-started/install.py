NOT_RUN = {"pip install .": "It installs; tests/environments runs both installs."}
