#!/bin/bash
# Makes an authority on the curve P-521, and a P-256 server that it vouches for, and a key on a rare curve.
# Their keys are public.
set -euo pipefail
cd "$(dirname "$0")"
new=(openssl req -x509 -newkey ec -noenc -days 36500)
"${new[@]}" -pkeyopt ec_paramgen_curve:P-521 -subj "/CN=gopark test P-521" -keyout ca.key -out ca.pem
"${new[@]}" -pkeyopt ec_paramgen_curve:P-256 -subj "/CN=gopark test server" -keyout server.key -out server.pem \
    -CA ca.pem -CAkey ca.key -sha512 -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost
openssl ec -in ca.key -out ca.sec1.key
openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:secp256k1 -out secp256k1.key
chmod 644 ./*.key
