from reidbench.training.monitoring import tensorboard_log as tensorboard_log  # moved
