from django.db import models


class SecretKeyFingerprint(models.Model):
    """The one row by which a process tells that its secret key is the one that the others use."""

    digest = models.CharField(max_length=64)
