from reidbench.data.simulator import save_simulated as save_simulated  # moved
