"""What is served: aliases, publications, approvals, rollbacks and withdrawals."""
