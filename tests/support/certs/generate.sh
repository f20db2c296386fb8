#!/bin/bash
# Makes the certificates of the tests again. Their keys are public, so trust them for nothing else.
set -euo pipefail
out=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

touch index
cat > config <<END
[ca]
default_ca = tests
[tests]
database = index
new_certs_dir = .
rand_serial = yes
unique_subject = no
default_md = sha256
policy = policy
[policy]
commonName = supplied
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = keyCertSign
[leaf]
basicConstraints = CA:FALSE
extendedKeyUsage = serverAuth, clientAuth
subjectAltName = DNS:localhost, DNS:*.example.test, IP:127.0.0.1, IP:::1
END

# issue NAME EXTENSIONS ISSUER LAST_YEAR
issue() {
    openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj "/CN=gopark test $1" -keyout "$1.key" -out request
    if [[ $1 == "$3" ]]; then signer=(-selfsign); else signer=(-cert "$3.pem"); fi
    openssl ca -batch -notext -config config -extensions "$2" "${signer[@]}" -keyfile "$3.key" \
        -startdate 20200101000000Z -enddate "${4}0101000000Z" -in request -out "$1.pem"
}

issue ca authority ca 2120
issue stranger authority stranger 2120
issue server leaf ca 2120
issue client leaf ca 2120
issue expired leaf ca 2021
cp ca.pem {stranger,server,client,expired}.{pem,key} "$out"
chmod 644 "$out"/*.key
