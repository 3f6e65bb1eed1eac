"""fastapi-idempotency, README quick start (memory store, keys scoped by client IP)."""

import os

import httpx
import uvicorn
from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import JSONResponse
from fastapi_idempotency import IdempotencyMiddleware
from pydantic import BaseModel

PROVIDER_URL = os.environ["PROVIDER_URL"]
client = httpx.AsyncClient(timeout=2, trust_env=False)
app = FastAPI()
app.add_middleware(IdempotencyMiddleware)


class Charge(BaseModel):
    amount: int
    currency: str
    reference: str


async def tenant(authorization: str = Header("")):
    if not authorization.startswith("Bearer "):
        raise HTTPException(401)
    return authorization[7:]


@app.get("/healthz")
async def healthz():
    return {}


@app.post("/charges", status_code=201, dependencies=[Depends(tenant)])
async def charges(charge: Charge):
    try:
        r = await client.post(
            PROVIDER_URL + "/effects", json={"reference": charge.reference, "amount": charge.amount}
        )
        r.raise_for_status()
    except httpx.HTTPError:
        return JSONResponse({"error": "provider"}, 502)
    return {
        "id": r.json()["id"],
        "amount": charge.amount,
        "reference": charge.reference,
        "status": "succeeded",
    }


uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), log_level="warning")
