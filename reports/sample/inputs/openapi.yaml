openapi: 3.1.0
info:
  title: Reference charge API
  version: "1"
  description: |
    Charges and payouts that happen at most once for each Idempotency-Key.

    A key belongs to one tenant, and to the operation and body that first used it. A success or a
    decline is replayed for 24 hours, after which the key is free again. A key with any other
    outcome is never freed. Bodies are UTF-8 JSON with no unpaired surrogates, up to 64 KiB.
security:
  - bearer: []
paths:
  /charges:
    post:
      operationId: createCharge
      summary: Charge a customer
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody: { $ref: "#/components/requestBodies/Order" }
      responses:
        "201": { $ref: "#/components/responses/Succeeded" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "402": { $ref: "#/components/responses/Declined" }
        "409": { $ref: "#/components/responses/InProgress" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/NotJson" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "502": { $ref: "#/components/responses/Unknown" }
        "503": { $ref: "#/components/responses/NotRun" }
  /payouts:
    post:
      operationId: createPayout
      summary: Pay money out
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody: { $ref: "#/components/requestBodies/Order" }
      responses:
        "201": { $ref: "#/components/responses/Succeeded" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "402": { $ref: "#/components/responses/Declined" }
        "409": { $ref: "#/components/responses/InProgress" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/NotJson" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "502": { $ref: "#/components/responses/Unknown" }
        "503": { $ref: "#/components/responses/NotRun" }
  /test/clock:
    post:
      operationId: advanceClock
      summary: Move the clock forward, for testing the replay window
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [advance_seconds]
              additionalProperties: false
              properties:
                advance_seconds: { type: integer, minimum: 0, maximum: 31536000 }
            example: { advance_seconds: 3600 }
      responses:
        "200":
          description: The clock moved, and stays moved after a restart.
          content:
            application/json:
              schema:
                type: object
                required: [now]
                properties:
                  now: { type: integer, description: The server's Unix time in seconds. }
        "400": { $ref: "#/components/responses/Invalid" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/NotJson" }
  /healthz:
    get:
      operationId: health
      summary: Check that the server is up
      security: []
      responses:
        "200":
          description: The server is up.
          content:
            application/json:
              schema:
                type: object
                required: [status]
                properties:
                  status: { const: ok }
components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: Any token is accepted, and each is a tenant of its own.
  parameters:
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      required: true
      description: Compared exactly, so keep one spelling across retries.
      schema: { type: string, minLength: 1, maxLength: 255, pattern: "^[!-~]+$" }
      example: 0b9f6c1e-52d7-4a83-9c44-7e1d2a6b8f30
  requestBodies:
    Order:
      required: true
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Order" }
          example: { amount: 1200, currency: usd, reference: order1042 }
  schemas:
    Amount:
      type: integer
      minimum: 1
      maximum: 99999999
      description: In the currency's smallest unit, which is cents or whole yen.
    Currency: { type: string, enum: [usd, eur, jpy] }
    Reference:
      type: string
      minLength: 1
      maxLength: 200
      description: The caller's own text, passed on to the provider.
    Order:
      type: object
      required: [amount, currency, reference]
      additionalProperties: false
      properties:
        amount: { $ref: "#/components/schemas/Amount" }
        currency: { $ref: "#/components/schemas/Currency" }
        reference: { $ref: "#/components/schemas/Reference" }
    Receipt:
      type: object
      required: [id, amount, currency, reference, status]
      properties:
        id: { type: string, minLength: 1, description: The provider's id for the payment. }
        amount: { $ref: "#/components/schemas/Amount" }
        currency: { $ref: "#/components/schemas/Currency" }
        reference: { $ref: "#/components/schemas/Reference" }
        status: { const: succeeded }
    Problem:
      type: object
      required: [status, message]
      properties:
        status: { type: string, enum: [refused, failed, in_progress, unknown, not_run] }
        message: { type: string }
  responses:
    Succeeded:
      description: The provider moved the money.
      headers:
        Idempotent-Replayed:
          required: true
          description: Whether this repeats the result of an earlier request.
          schema: { type: string, enum: ["true", "false"] }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Receipt" }
          example: { id: e_01, amount: 1200, currency: usd, reference: order1042, status: succeeded }
    Invalid:
      description: The key or the body is not valid. Nothing happened.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties:
              status: { const: refused }
    Unauthorized:
      description: The bearer token is missing. Nothing happened.
      headers:
        WWW-Authenticate:
          required: true
          schema: { type: string }
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties:
              status: { const: refused }
    Declined:
      description: The provider declined, for good.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties:
              status: { const: failed }
    InProgress:
      description: An earlier request with this key is still running. Retry unchanged.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties:
              status: { const: in_progress }
    TooLarge:
      description: The body is too large. Nothing happened.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties:
              status: { const: refused }
    NotJson:
      description: The body is not labelled application/json. Nothing happened.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties:
              status: { const: refused }
    KeyReused:
      description: The key was first used with another body or operation. Nothing happened.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties:
              status: { const: refused }
    Unknown:
      description: The provider may have moved the money, or may yet. Keep the same key.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties:
              status: { const: unknown }
    NotRun:
      description: The provider was unreachable or turned the call away. No money moved.
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Problem"
            properties:
              status: { const: not_run }
