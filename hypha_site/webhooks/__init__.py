"""Tells other systems of approvals, ended runs and conflicts."""
