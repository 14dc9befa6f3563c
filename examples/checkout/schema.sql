CREATE TABLE IF NOT EXISTS products (
    id bigint PRIMARY KEY,
    name text NOT NULL,
    cents bigint NOT NULL
);

CREATE TABLE IF NOT EXISTS customers (
    name text PRIMARY KEY CHECK (length(name) BETWEEN 1 AND 100),
    password_hash text NOT NULL
);

CREATE TABLE IF NOT EXISTS sessions (
    token text PRIMARY KEY DEFAULT gen_random_uuid(),
    customer text NOT NULL REFERENCES customers
);

CREATE TABLE IF NOT EXISTS orders (
    id text PRIMARY KEY CHECK (id ~ '^[A-Za-z0-9-]{1,100}$'),
    customer text NOT NULL REFERENCES customers,
    product bigint NOT NULL REFERENCES products,
    cents bigint NOT NULL,
    card text NOT NULL CHECK (length(card) <= 100),
    status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'paid', 'declined')),
    placed_at timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX IF NOT EXISTS pending_orders ON orders (placed_at) WHERE status = 'pending';

INSERT INTO products
SELECT n, 'Product ' || n, 100 * n FROM generate_series(1, 100) AS n
ON CONFLICT DO NOTHING;
