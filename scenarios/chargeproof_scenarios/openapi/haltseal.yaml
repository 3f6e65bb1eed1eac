openapi: 3.1.0
info:
  title: HALTSEAL Execute API (unofficial)
  version: 0.1.0-rc.3
  description: 'Written from the vendor''s public description and never checked against a live
    gateway. Routes, methods, bearer keys and the money format are published. Whatever carries
    `x-inferred: true` is not, and that includes every status code but the 200 of held work. `POST
    /v1/executions` is left out because the preview does not offer it.'
servers:
- {url: 'http://127.0.0.1:8787'}
security:
- bearer: []
paths:
  /v1/businesses:
    post:
      operationId: importApproval
      summary: Fund an order from a signed approval (admin)
      description: The amount is the order's running total, so importing it again adds nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SignedApproval'}
            example:
              approval:
                customer_id: alice
                order_id: order-7
                approved_micro: '20000000'
              signature: 98690bf220e39031bb988d89d50942ea71e246bbe62b60849f995dedde859ff3
      responses:
        '200': {$ref: '#/components/responses/Business'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/businesses/{business_id}:
    get:
      operationId: getBusiness
      summary: Read a business's budget
      parameters:
      - {$ref: '#/components/parameters/BusinessId'}
      responses:
        '200': {$ref: '#/components/responses/Business'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/businesses/{business_id}/aliases:
    post:
      operationId: addAlias
      summary: Give a business another name (admin)
      description: An alias brings no money with it and can never be moved.
      parameters:
      - {$ref: '#/components/parameters/BusinessId'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NewAlias'}
            example: {alias: poster-job}
      responses:
        '200': {$ref: '#/components/responses/Alias'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/scopes/{scope_id}:
    get:
      operationId: getScope
      summary: Read a balance by business id or alias
      parameters:
      - {$ref: '#/components/parameters/ScopeId'}
      responses:
        '200': {$ref: '#/components/responses/Business'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/business-executions:
    post:
      operationId: execute
      summary: Reserve a job's maximum cost, then send it (customer)
      description: A job that does not fit is HELD, still with status 200. The same business,
        key and content return the first execution and send nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Attempt'}
            example:
              business_id: poster-job
              attempt_key: draft-1
              connection_id: lab
              action: lab.fixed_job.v1
              parameters: {prompt: A lighthouse at dusk}
              max_cost_micro: '12000000'
      responses:
        '200': {$ref: '#/components/responses/Execution'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/executions/lookup:
    get:
      operationId: lookUp
      summary: Find an execution by its attempt key
      parameters:
      - name: scope_id
        in: query
        required: true
        description: A business id or an alias.
        schema: {$ref: '#/components/schemas/Name'}
        example: poster-job
      - name: operation_key
        in: query
        required: true
        description: The attempt key. The name is published; this meaning is inferred.
        x-inferred: true
        schema: {$ref: '#/components/schemas/Name'}
        example: draft-1
      responses:
        '200': {$ref: '#/components/responses/Execution'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/executions/{execution_id}:
    get:
      operationId: getExecution
      summary: Read an execution
      parameters:
      - {$ref: '#/components/parameters/ExecutionId'}
      responses:
        '200': {$ref: '#/components/responses/Execution'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/executions/{execution_id}/recover:
    post:
      operationId: recover
      summary: Ask the provider about the original job
      description: Never sends a job. One matching job with a final bill settles; none, several
        or a different one leave the hold in place.
      parameters:
      - {$ref: '#/components/parameters/ExecutionId'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Empty'}
            example: {}
      responses:
        '200': {$ref: '#/components/responses/Execution'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/executions/{execution_id}/resume:
    post:
      operationId: resume
      summary: Send work that is HELD or PREPARED
      description: Held work must fit the budget as it stands now. Work that may have reached
        the provider is not sent again.
      parameters:
      - {$ref: '#/components/parameters/ExecutionId'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Empty'}
            example: {}
      responses:
        '200': {$ref: '#/components/responses/Execution'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/executions/{execution_id}/cancel:
    post:
      operationId: cancel
      summary: Withdraw an execution
      description: Work that may have reached the provider keeps its hold.
      parameters:
      - {$ref: '#/components/parameters/ExecutionId'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Empty'}
            example: {}
      responses:
        '200': {$ref: '#/components/responses/Execution'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Forbidden'}
        '404': {$ref: '#/components/responses/NotFound'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '503': {$ref: '#/components/responses/Unavailable'}
  /v1/executions/{execution_id}/receipt:
    get:
      operationId: getReceipt
      summary: Read an unsigned digest, which permits nothing
      parameters:
      - {$ref: '#/components/parameters/ExecutionId'}
      responses:
        '200': {$ref: '#/components/responses/Receipt'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '503': {$ref: '#/components/responses/Unavailable'}
components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: An admin key, or a key bound to one customer.
  parameters:
    BusinessId:
      name: business_id
      in: path
      required: true
      schema: {$ref: '#/components/schemas/Name'}
      example: biz_1
    ScopeId:
      name: scope_id
      in: path
      required: true
      schema: {$ref: '#/components/schemas/Name'}
      example: poster-job
    ExecutionId:
      name: execution_id
      in: path
      required: true
      schema: {$ref: '#/components/schemas/Name'}
      example: exe_1
  responses:
    Business:
      description: The budget as it stands.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Business'}
    Alias:
      description: The alias leads to this business.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Alias'}
    Execution:
      description: The execution. Its state, not the status, says what happened.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Execution'}
    Receipt:
      description: The execution and a digest of it.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Receipt'}
    Invalid:
      description: The body or query does not match its schema.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    Unauthorized:
      description: The key is missing or not live.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    Forbidden:
      description: The key's role may not do this, or an approval's signature is wrong.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    NotFound:
      description: There is no such record, or it is another customer's.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    Conflict:
      description: The attempt key holds other content, or the alias leads elsewhere.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    TooLarge:
      description: The body is too large.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
    Unavailable:
      description: The books could not be reached. The request may have been applied, so look
        it up.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
  schemas:
    Name:
      type: string
      pattern: ^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$
      x-inferred: true
    Micro:
      description: Whole millionths of a US dollar.
      type: string
      pattern: ^(0|[1-9][0-9]*)$
    Text:
      description: Well-formed Unicode with no NUL.
      type: string
      minLength: 1
      maxLength: 4000
      pattern: ^[^\x00]*$
      x-inferred: true
    State:
      description: HELD, PREPARED and UNKNOWN are published words; the rest are inferred. HELD
        did not fit and reserves nothing. PREPARED is reserved and unsent. RUNNING awaits the
        provider. UNKNOWN has no final bill and stays reserved. SETTLED is billed. DECLINED was
        not run by the provider. CANCELLED was never sent.
      type: string
      enum: [HELD, PREPARED, RUNNING, UNKNOWN, SETTLED, DECLINED, CANCELLED]
      x-inferred: true
    Empty: {type: object, additionalProperties: false}
    Approval:
      type: object
      required: [customer_id, order_id, approved_micro]
      properties:
        customer_id: {$ref: '#/components/schemas/Name', x-inferred: true}
        order_id: {$ref: '#/components/schemas/Name', x-inferred: true}
        approved_micro: {$ref: '#/components/schemas/Micro', x-inferred: true}
      additionalProperties: false
    SignedApproval:
      type: object
      required: [approval, signature]
      properties:
        approval: {$ref: '#/components/schemas/Approval', x-inferred: true}
        signature:
          description: HMAC-SHA256 of the approval as JSON with sorted keys and no spaces.
          type: string
          pattern: ^[0-9a-f]{64}$
          x-inferred: true
      additionalProperties: false
    NewAlias:
      type: object
      required: [alias]
      properties:
        alias: {$ref: '#/components/schemas/Name', x-inferred: true}
      additionalProperties: false
    Attempt:
      type: object
      description: These are the SDK's argument names, taken to be the JSON names too.
      required: [business_id, attempt_key, connection_id, action, parameters, max_cost_micro]
      properties:
        business_id:
          $ref: '#/components/schemas/Name'
          description: A business id or an alias.
          x-inferred: true
        attempt_key: {$ref: '#/components/schemas/Name', x-inferred: true}
        connection_id: {$ref: '#/components/schemas/Name', x-inferred: true}
        action: {$ref: '#/components/schemas/Name', x-inferred: true}
        parameters:
          type: object
          required: [prompt]
          properties:
            prompt: {$ref: '#/components/schemas/Text', x-inferred: true}
          additionalProperties: false
          x-inferred: true
        max_cost_micro: {type: string, pattern: '^[1-9][0-9]{0,14}$', x-inferred: true}
      additionalProperties: false
    Business:
      type: object
      required: [business_id, approved_micro, held_micro, spent_micro, available_micro]
      properties:
        business_id: {$ref: '#/components/schemas/Name'}
        approved_micro: {$ref: '#/components/schemas/Micro', x-inferred: true}
        held_micro: {$ref: '#/components/schemas/Micro', x-inferred: true}
        spent_micro: {$ref: '#/components/schemas/Micro', x-inferred: true}
        available_micro: {$ref: '#/components/schemas/Micro', x-inferred: true}
    Alias:
      type: object
      required: [alias, business_id]
      properties:
        alias: {$ref: '#/components/schemas/Name', x-inferred: true}
        business_id: {$ref: '#/components/schemas/Name', x-inferred: true}
    Execution:
      type: object
      required: [id, state, max_cost_micro, cost_micro, provider_job_id]
      properties:
        id: {$ref: '#/components/schemas/Name'}
        state: {$ref: '#/components/schemas/State', x-inferred: true}
        max_cost_micro: {$ref: '#/components/schemas/Micro', x-inferred: true}
        cost_micro:
          description: Null until settled.
          oneOf:
          - {$ref: '#/components/schemas/Micro'}
          - {type: 'null'}
          x-inferred: true
        provider_job_id:
          description: Null until known.
          type: [string, 'null']
          x-inferred: true
    Receipt:
      type: object
      required: [id, state, max_cost_micro, cost_micro, provider_job_id, digest]
      properties:
        id: {$ref: '#/components/schemas/Name', x-inferred: true}
        state: {$ref: '#/components/schemas/State', x-inferred: true}
        max_cost_micro: {$ref: '#/components/schemas/Micro', x-inferred: true}
        cost_micro:
          description: Null until settled.
          oneOf:
          - {$ref: '#/components/schemas/Micro'}
          - {type: 'null'}
          x-inferred: true
        provider_job_id:
          description: Null until known.
          type: [string, 'null']
          x-inferred: true
        digest: {type: string, x-inferred: true}
    Error:
      type: object
      required: [error]
      properties:
        error: {description: A stable code., type: string, x-inferred: true}
