"""The one way from a user's tables to people, visits, covariates and regional measures."""
