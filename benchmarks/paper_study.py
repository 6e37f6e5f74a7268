"""What the CPU's and the GPU's projection of studies/paper.yaml share."""

import random
from pathlib import Path

import yaml

PAPER = yaml.safe_load((Path(__file__).parents[1] / "studies" / "paper.yaml").read_text())
EPOCHS = 200  # the mean of the trained runs in reports/published


def is_trained_in_paper(experiment):
    return experiment.model.name in PAPER["models"] and not experiment.model.rule


def sample_model_configs(experiment, num_samples):
    grid = experiment.list_model_configs()
    generator = random.Random(f"{experiment.dataset.name}/{experiment.model.name}")
    return generator.sample(grid, min(num_samples, len(grid)))
