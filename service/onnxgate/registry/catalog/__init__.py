"""What the registry holds: models, versions, goldens, policies, reports and exports."""
