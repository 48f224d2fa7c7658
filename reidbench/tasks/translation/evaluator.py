from reidbench.tasks.translation.perceptual_metrics import PerceptualMetrics as PerceptualMetrics  # moved
