"""django-payments with its PayPal and Stripe providers, behind a few routes that add no logic."""

# ruff: noqa: E402 (the models need the settings as they are imported)

import json
import os
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import django
import stripe
import waitress
from django.apps import AppConfig
from django.conf import settings

PORT, PROVIDER = os.environ["PORT"], os.environ["PROVIDER_URL"]
stripe.api_base, stripe.enable_telemetry = PROVIDER, False
pg = urlsplit(os.environ["DATABASE_URL"])
DB = {
    "ENGINE": "django.db.backends.postgresql",
    "NAME": pg.path[1:],
    "USER": pg.username,
    "HOST": pg.hostname,
    "PORT": pg.port,
}


class Shop(AppConfig):
    name, label, path = "__main__", "shop", str(Path(__file__).parent)


PAYPAL = {"client_id": "dummy", "secret": "dummy", "endpoint": PROVIDER}
settings.configure(
    SECRET_KEY="dummy",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": DB},
    INSTALLED_APPS=["payments", "__main__.Shop"],
    PAYMENT_MODEL="shop.Payment",
    PAYMENT_HOST=f"127.0.0.1:{PORT}",
    PAYMENT_USES_SSL=False,
    PAYMENT_VARIANTS={
        "paypal": ("payments.paypal.PaypalProvider", {**PAYPAL, "capture": False}),
        "paypal-sale": ("payments.paypal.PaypalProvider", PAYPAL),
        "stripe": (
            "payments.stripe.StripeProviderV3",
            {"api_key": "sk_test_dummy", "endpoint_secret": "whsec_dummy"},
        ),
    },
)
django.setup()

from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import include, path
from payments import PaymentError, RedirectNeeded
from payments.models import BasePayment
from payments.urls import static_callback


class Payment(BasePayment):
    def get_success_url(self):
        return f"http://127.0.0.1:{PORT}/payments/{self.token}"

    get_failure_url = get_success_url


def show(token, **more):
    p = get_object_or_404(Payment, token=token)
    return JsonResponse(
        dict(
            id=p.token,
            provider_id=p.transaction_id,
            status=p.status,
            amount=p.total,
            currency=p.currency,
            captured_amount=p.captured_amount,
            **more,
        )
    )


def handle(request, token=None, verb=None):
    if request.method == "GET":
        return show(token)
    body = json.loads(request.body or "{}")
    amount = Decimal(str(body["amount"])) if "amount" in body else None
    try:
        if not token:
            payment = Payment.objects.create(
                variant=body.get("variant", "paypal"),
                total=amount,
                tax=Decimal(0),
                delivery=Decimal(0),
                currency=body["currency"].upper(),
                description=body["reference"],
                billing_first_name=body["reference"],
            )  # which is all that reaches Stripe
            payment.get_form()
        payment = get_object_or_404(Payment, token=token)
        {
            "capture": lambda: payment.capture(amount),
            "refund": lambda: payment.refund(amount),
            "void": payment.release,
        }[verb]()
    except RedirectNeeded as to:
        return show(payment.token, redirect=str(to))
    except Exception as error:
        status = (
            400
            if isinstance(error, ValueError)
            else 502
            if isinstance(error, PaymentError)
            else 500
        )
        return JsonResponse({"error": f"{type(error).__name__}: {error}"}, status=status)
    return show(token)


def webhook(request):
    """Stripe sends an endpoint only the events that it subscribes to: here, those of sessions."""
    is_session = json.loads(request.body)["data"]["object"].get("client_reference_id")
    return static_callback(request, "stripe") if is_session else JsonResponse({})


urlpatterns = [
    path("healthz", lambda _: JsonResponse({})),
    path("native/", include("payments.urls")),
    path("webhooks", webhook),
    path("payments", handle),
    path("payments/<token>", handle),
    path("payments/<token>/<verb>", handle),
]
if Payment._meta.db_table not in connection.introspection.table_names():
    with connection.schema_editor() as editor:
        editor.create_model(Payment)
waitress.serve(get_wsgi_application(), host="127.0.0.1", port=PORT, threads=32)
