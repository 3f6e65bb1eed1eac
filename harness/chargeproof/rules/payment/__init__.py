"""The rules of payments that are captured, voided and refunded."""
