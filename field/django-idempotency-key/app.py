"""django-idempotency-key, README middleware, defaults (memory storage, thread lock)."""

# ruff: noqa: E402 (REST framework reads the settings as it is imported)

import os

import django
import httpx
import waitress
from django.conf import settings

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["127.0.0.1", "localhost"],
    ROOT_URLCONF=__name__,
    USE_TZ=True,
    REST_FRAMEWORK={
        "DEFAULT_AUTHENTICATION_CLASSES": [],
        "UNAUTHENTICATED_USER": None,
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    },
    MIDDLEWARE=["idempotency_key.middleware.IdempotencyKeyMiddleware"],
)
django.setup()

from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.response import Response

PROVIDER_URL = os.environ["PROVIDER_URL"]
client = httpx.Client(timeout=2, trust_env=False)


class Charge(serializers.Serializer):
    amount = serializers.IntegerField()
    currency = serializers.CharField()
    reference = serializers.CharField(allow_blank=True, trim_whitespace=False)


@api_view(["POST"])
def charges(request):
    if not request.headers.get("Authorization", "").startswith("Bearer "):
        return Response({"error": "auth"}, 401)
    form = Charge(data=request.data)
    form.is_valid(raise_exception=True)
    effect = {k: form.validated_data[k] for k in ("reference", "amount")}
    try:
        r = client.post(PROVIDER_URL + "/effects", json=effect)
        r.raise_for_status()
    except httpx.HTTPError:
        return Response({"error": "provider"}, 502)
    return Response({"id": r.json()["id"], **effect, "status": "succeeded"}, 201)


urlpatterns = [path("healthz", lambda _: JsonResponse({})), path("charges", charges)]
waitress.serve(get_wsgi_application(), host="127.0.0.1", port=int(os.environ["PORT"]), threads=24)
