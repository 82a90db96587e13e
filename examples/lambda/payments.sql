CREATE TABLE IF NOT EXISTS payments (id serial PRIMARY KEY, order_id text, dollars numeric, idempotency_key text);
