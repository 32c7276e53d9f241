from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from redis import RedisError
from rest_framework.request import Request

from access.problems import Problem
from access.rest import Endpoint
from access.wire import ProblemDocument
from hypha_infra import broker, database


class Ready(Endpoint):
    authentication_classes = []

    @extend_schema(responses={200: None, (503, "application/problem+json"): ProblemDocument})
    def get(self, request: Request) -> HttpResponse:
        """200 once runs can be served."""
        database.rows("SELECT 1")
        try:
            broker.client().ping()
        except RedisError:
            raise Problem(503, "UNAVAILABLE", "Redis does not answer.") from None
        return HttpResponse()
