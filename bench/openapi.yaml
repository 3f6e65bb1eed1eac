openapi: 3.0.3
info: { title: Benchmark charge API, version: "1" }
security: [{ bearer: [] }]
paths:
  /charges:
    post:
      operationId: create
      parameters:
        - { name: Idempotency-Key, in: header, required: true, schema: { type: string } }
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [amount, reference]
              properties:
                amount: { type: integer, minimum: 1, maximum: 100000000 }
                reference: { type: string }
      responses:
        "201":
          description: Charged
          content: { application/json: { schema: { $ref: "#/components/schemas/Charge" } } }
          links:
            read: { operationId: read, parameters: { id: "$response.body#/id" } }
        default: { $ref: "#/components/responses/Error" }
  /charges/{id}:
    get:
      operationId: read
      parameters:
        - { name: id, in: path, required: true, schema: { type: string, pattern: "^[0-9a-f]+$" } }
      responses:
        "200":
          description: The charge
          content: { application/json: { schema: { $ref: "#/components/schemas/Charge" } } }
        default: { $ref: "#/components/responses/Error" }
components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
  schemas:
    Charge:
      type: object
      required: [id, amount, reference]
      properties:
        id: { type: string }
        amount: { type: integer }
        reference: { type: string }
  responses:
    Error:
      description: Not charged, or not known to be
      content:
        application/json:
          schema: { type: object, required: [error], properties: { error: { type: string } } }
