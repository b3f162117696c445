"""Compare the values inside two models, to find where their difference enters."""
