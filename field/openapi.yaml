openapi: 3.0.3
info: {title: Field corpus charge API, version: "1"}
paths:
  /healthz:
    get:
      responses:
        "200": {description: Up}
  /charges:
    post:
      operationId: createCharge
      security: [{bearer: []}]
      parameters:
        - name: Idempotency-Key
          in: header
          required: true
          schema: {type: string, pattern: "^[A-Za-z0-9-]+$", minLength: 1, maxLength: 64}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [amount, currency, reference]
              properties:
                amount: {type: integer}
                currency: {type: string, minLength: 1}
                reference: {type: string}
            example: {amount: 1200, currency: usd, reference: order-1}
      responses:
        "201":
          description: Charged, or a replay
          content:
            application/json:
              schema:
                type: object
                required: [id, amount, reference, status]
                properties:
                  id: {type: string}
                  amount: {type: integer}
                  reference: {type: string}
                  status: {type: string, enum: [succeeded]}
        "400": {description: "Bad body, or missing or malformed key"}
        "401": {description: No bearer token}
        "409": {description: "In flight; in django-idempotency-key, a replay carrying the original body"}
        "415": {description: Not JSON (Django targets)}
        "417": {description: Key reused with another body (express-idempotency)}
        "422": {description: "Key reused with another body, or bad body"}
        "500": {description: Store unreachable}
        "502": {description: Provider failed or timed out}
        "503": {description: Store unreachable}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
