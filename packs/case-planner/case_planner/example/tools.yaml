tools:
  - name: create_customer
    makes: customer
    defaults: {name: Test customer, email: "customer-{unique}@example.org", tier: standard}
    sql:
      connection: shop
      statement: insert into customers (name, email, tier) values (:name, :email, :tier) returning *
  - name: create_product
    makes: product
    defaults: {name: Test product, stock: 100}
    sql:
      connection: shop
      statement: insert into products (name, price, stock) values (:name, :price, :stock) returning *
  - name: block_customer
    does: block_customer
    sql:
      connection: shop
      statement: update customers set blocked = 1 where id = :customer_id returning *
  - openapi:
      connection: shop_api
      spec: openapi.json
      envelope: {data: data, drop: [message], success: {code: 0}}

terms:
  tier: {金卡: gold, 普通: standard}
