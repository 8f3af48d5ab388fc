# A stand-in. For a real order system:
#   driver: http
#   risk: read
#   driver_config: {url: "${ORDERS_URL}", headers: {Authorization: "Bearer ${ORDERS_TOKEN}"}}
name: warehouse
alias: 仓库
role: Looks up an order by its number.
driver: mock
driver_config:
  reply: {order: 1042, item: Cast-iron teapot, status: delivered, paid: 39 EUR}
