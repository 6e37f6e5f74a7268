"""From a study file to a validated plan. No torch."""
