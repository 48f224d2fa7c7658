from reidbench.scoring.ranking import whole_trial as whole_trial  # moved
