"""Commands for models, versions, reports, goldens and policies."""
