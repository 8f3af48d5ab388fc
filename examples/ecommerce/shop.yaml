# Writes a listing for each product, in English and Chinese, while support answers a customer.
#
#   switchboard add agents
#   switchboard run shop.yaml --set message="Order 1042 arrived broken. I want my money back."
name: shop
params:
  message: Where is order 1042?
  products:
    - {name: Cast-iron teapot, facts: "0.8 l, enamel lining, 39 EUR"}
    - {name: Bamboo tea tray, facts: "40 x 28 cm, removable drip pan, 24 EUR"}
steps:
  - id: listings
    agent: copywriter
    for_each: "{{params.products}}"
    prompt: "{{item.name}}: {{item.facts}}"
  - id: support
    agent: support
    prompt: "A customer writes: {{params.message}}"
  - id: report
    agent: manager
    prompt: Write today's report.
    after: [listings, support]
