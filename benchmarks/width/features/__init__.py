"""Every feature, by its name in the table."""

from features import data, networks, reports, runs, scoring, synthesis
from features.feature import Feature

FEATURES: dict[str, Feature] = {
    name: feature
    for area in (data, networks, scoring, reports, runs, synthesis)
    for name, feature in area.FEATURES.items()
}
