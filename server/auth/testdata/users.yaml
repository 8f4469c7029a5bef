# Each token here is its user's name and "-token", which is good only for tests.

- name: shop
  token_sha256: 88cc4600551e64b7cb97dd7f63ebad405255e5d17bdd71ee9fe1ed5cc20d0b3b
  publish: ["orders.*", news]
  subscribe: ["news.*", alerts]
  publish_rate: 100
  publish_burst: 500

- name: billing
  certificate: {uri: "spiffe://example.org/billing"}
  subscribe:
    - orders.*
  group: [billing-workers]
  consume: [billing]
  manage: [billing]

- name: audit
  token_sha256: 00c762df12ad848efe952a2eaee0600653ae0acdd6dfbea9a079d8e8c385e86a
  subscribe: ["*"]
  consume: ["audit-*"]

- name: operator
  token_sha256: 0850123315d21ab90f4f7236408a52ef6dbd6a02a6550e5c10dc73f4d993680e
  admin: true
