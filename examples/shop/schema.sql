CREATE TABLE IF NOT EXISTS products (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    cents bigint NOT NULL,
    picture text
);
CREATE TABLE IF NOT EXISTS sessions (
    token text PRIMARY KEY,
    customer text NOT NULL,
    expiry timestamptz NOT NULL DEFAULT now() + interval '1 day'
);
CREATE TABLE IF NOT EXISTS carts (
    customer text,
    product bigint REFERENCES products,
    count bigint NOT NULL,
    PRIMARY KEY (customer, product)
);
