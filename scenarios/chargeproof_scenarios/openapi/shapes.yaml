openapi: 3.1.0
info:
  title: Shapes native replies
  version: '1'
  description: 'An unofficial description, written from the public reference and never tried against
    the live service. `x-inferred: true` marks what that reference does not state.'
servers:
  - {url: 'https://talk.shapes.inc/api/agents/v1'}
security:
  - account: []
paths:
  /rooms/{room_id}/messages:
    post:
      operationId: saveMessage
      summary: Save a message, at no cost and with no reply
      parameters:
        - {$ref: '#/components/parameters/RoomId'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NewMessage'}
            example:
              message_id: 7f3a1c52-9d04-4b6e-8a17-2c5e0f9b3d61
              text: Plan a picnic.
              reply: none
      responses:
        '200':
          description: The same message was saved before.
          x-inferred: true
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Message'}
        '201':
          description: Saved.
          x-inferred: true
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Message'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/KeyReused'}
  /rooms/{room_id}/responses:
    post:
      operationId: startTurn
      summary: Pay for one reply to a saved message
      description: Twice the ceiling is held before the provider is called, and all of the turn's
        calls share the ceiling. An account runs one turn at a time, and the gateway four. A message
        gets one turn, however often and under whatever key it is sent.
      parameters:
        - {$ref: '#/components/parameters/RoomId'}
        - {$ref: '#/components/parameters/IdempotencyKey'}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/NewTurn'}
            example:
              message_id: 7f3a1c52-9d04-4b6e-8a17-2c5e0f9b3d61
              turn_id: 7f3a1c52-9d04-4b6e-8a17-2c5e0f9b3d61
              max_cost_usd: '0.10'
      responses:
        '200':
          description: 'A replay: the turn as it stands.'
          x-inferred: true
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Turn'}
        '202':
          description: The turn is admitted, and its work goes on in the background.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Turn'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '402': {$ref: '#/components/responses/Unfunded'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Busy'}
        '422': {$ref: '#/components/responses/KeyReused'}
        '429': {$ref: '#/components/responses/NoSlot'}
  /responses/{turn_id}:
    get:
      operationId: readTurn
      summary: Read a turn, starting no work
      parameters:
        - {$ref: '#/components/parameters/TurnId'}
      responses:
        '200':
          description: The turn as it stands.
          x-inferred: true
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Turn'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
      x-inferred: true
      x-inferred-note: The path is documented, but not whether it lies under the room.
  /responses/{turn_id}/reconcile:
    post:
      operationId: reconcileTurn
      x-inferred: true
      summary: Settle a held turn if the provider has a final bill
      description: Only reads from the provider. Settling unlocks the account. Without one final
        bill for the call in doubt, the turn stays held.
      parameters:
        - {$ref: '#/components/parameters/TurnId'}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
            example: {}
      responses:
        '200':
          description: The turn, settled or not.
          x-inferred: true
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Turn'}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
  /wallet:
    get:
      operationId: readWallet
      x-inferred: true
      summary: Read what each source can still pay, net of holds
      responses:
        '200':
          description: The balances.
          x-inferred: true
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Wallet'}
        '401': {$ref: '#/components/responses/Unauthorized'}
components:
  securitySchemes:
    account:
      type: http
      scheme: bearer
  parameters:
    RoomId:
      name: room_id
      in: path
      required: true
      schema: {$ref: '#/components/schemas/Uuid'}
    TurnId:
      name: turn_id
      in: path
      required: true
      schema: {$ref: '#/components/schemas/Uuid'}
      example: 7f3a1c52-9d04-4b6e-8a17-2c5e0f9b3d61
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      required: false
      x-inferred: true
      description: Good for 24 hours. The reference calls it both optional and required; turn_id
        is a key in any case.
      schema: {type: string}
  responses:
    Invalid:
      description: The request is not as described here.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
          example:
            success: false
            error: invalid_request
    Unauthorized:
      description: The token is missing, or is not good for this route.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
          example:
            success: false
            error: unauthorized
    Unfunded:
      description: No permitted source covers the whole hold.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
          example:
            success: false
            error: insufficient_funds
    NotFound:
      description: The caller has no such room, message or turn.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
          example:
            success: false
            error: room_not_found
    Busy:
      description: The account has a running or held turn.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
          example:
            success: false
            error: account_busy
    KeyReused:
      description: The id or key was first used with other content.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
          example:
            success: false
            error: key_reused
    NoSlot:
      description: Every global slot is taken.
      x-inferred: true
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Error'}
          example:
            success: false
            error: no_slot
  schemas:
    Uuid:
      type: string
      format: uuid
      pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
      maxLength: 36
    Usd:
      type: string
      description: Dollars in plain decimal notation.
      pattern: ^[0-9]+(\.[0-9]+)?$
    Ceiling:
      type: string
      description: The most that the provider may bill for the turn, from 0.000001 to 3 in steps
        of a millionth.
      pattern: ^(3(\.0{1,6})?|[0-2](\.[0-9]{1,6})?)$
      not: {pattern: '^0(\.0+)?$'}
    NewMessage:
      type: object
      x-inferred: true
      required: [message_id, text, reply]
      properties:
        message_id: {$ref: '#/components/schemas/Uuid'}
        text:
          type: string
          x-inferred: true
          minLength: 1
          maxLength: 4000
        reply:
          type: string
          enum: [none]
          description: Keeps the message from starting a turn by itself.
    Message:
      type: object
      x-inferred: true
      required: [success, message_id]
      properties:
        success: {const: true}
        message_id: {$ref: '#/components/schemas/Uuid'}
    NewTurn:
      type: object
      required: [message_id, turn_id]
      properties:
        message_id:
          $ref: '#/components/schemas/Uuid'
          description: A text message that the caller saved in this room.
        turn_id:
          $ref: '#/components/schemas/Uuid'
          description: The message_id again; any other value is refused.
        max_cost_usd: {$ref: '#/components/schemas/Ceiling'}
        funding:
          type: string
          enum: [auto, starter, wallet]
          description: '`starter` and `wallet` use that source or none. `auto` tries the owner,
            the starter allowance and the wallet, in that order. Left out, it is `wallet` if there
            is a ceiling and `auto` if not.'
        model:
          type: string
          description: Which of the room's shapes replies.
      if:
        required: [funding]
        properties:
          funding: {const: wallet}
      then:
        required: [max_cost_usd]
    Turn:
      type: object
      required: [success, turn_id, status, max_cost_usd, maximum_wallet_charge_usd, wallet_charge_usd,
        provider_spend_usd, provider_reserved_usd]
      properties:
        success: {const: true}
        turn_id: {$ref: '#/components/schemas/Uuid'}
        status:
          type: string
          enum: [running, completed, held, failed]
          description: A `held` turn has stopped with its cost in doubt. It takes no slot, and
            keeps its funds and its account's lock until it is reconciled.
        funding:
          type: string
          enum: [wallet, starter, owner]
          description: The source that pays.
        max_cost_usd:
          $ref: '#/components/schemas/Usd'
          description: The ceiling in force.
        maximum_wallet_charge_usd:
          $ref: '#/components/schemas/Usd'
          description: Twice the ceiling, or zero if another source pays.
        wallet_charge_usd:
          $ref: '#/components/schemas/Usd'
          description: What the wallet is down by now, counting an open hold. Zero if another
            source pays.
        owner_charge_usd:
          $ref: '#/components/schemas/Usd'
          description: 'Only when the owner pays: the hold at first, then the settled price.'
        provider_spend_usd:
          $ref: '#/components/schemas/Usd'
          description: What the provider has billed for good.
          x-inferred: true
          x-inferred-note: The field is documented; its meaning is read from its name.
        provider_reserved_usd:
          $ref: '#/components/schemas/Usd'
          description: The part of the ceiling that may still be billed.
          x-inferred: true
          x-inferred-note: The field is documented; its meaning is read from its name.
        error:
          type: string
          description: Why the turn failed, as a fixed code that quotes neither provider nor caller.
      if:
        required: [funding]
        properties:
          funding: {const: owner}
      then:
        required: [owner_charge_usd]
    Wallet:
      type: object
      x-inferred: true
      required: [available_usd, starter_usd, owner_usd]
      properties:
        available_usd:
          $ref: '#/components/schemas/Usd'
          description: Purchased credit.
        starter_usd:
          $ref: '#/components/schemas/Usd'
          description: The starter allowance.
        owner_usd:
          $ref: '#/components/schemas/Usd'
          description: The owner's credit.
    Error:
      type: object
      x-inferred: true
      required: [error]
      properties:
        success: {const: false}
        error: {type: string}
