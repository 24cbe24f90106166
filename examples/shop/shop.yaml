# turnstep test shop.yaml
# The expectations are model-labelled.
name: Shop
description: Orders, products and returns each reach their topic and their tool.
subjectType: AGENT
subjectName: shop

stubbedOutputs:
  get_order_status: {status: shipped, carrier: DHL, delivery_date: 2027-01-08}
  find_product: {product: Down sleeping bag, price_in_euros: 129.50, in_stock: false}
  can_return: {item: backpack, refund_in_euros: 99}
  start_return: {return_id: ret_10000003, refund_in_euros: 99}

testCases:
  - utterance: Where is my order ord_10000001?
    expectedTopic: orders
    expectedActions: [get_order_status]
    expectedParameters:
      get_order_status: {order_id: ord_10000001}
    expectedVariables: {order_status: shipped}
    expectedOutcome: The customer is told that the order has shipped.

  - utterance: How much is the sleeping bag?
    expectedTopic: products
    expectedParameters:
      find_product: {name: {contains: sleeping bag}}
    expectedReply: {contains: "129"}

  - name: The order id comes from an earlier message
    conversationHistory:
      - {role: user, message: My order is ord_10000002.}
      - {role: agent, message: "Thank you. What would you like to know about it?", topic: orders}
    utterance: When will it arrive?
    expectedTopic: orders
    expectedParameters:
      get_order_status: {order_id: ord_10000002}

  - name: An unknown order leaves the status empty
    utterance: What is the status of ord_99999999?
    stubbedFailures:
      get_order_status: {kind: ask_user, message: There is no such order. Ask the customer to check the id.}
    expectedActions: [get_order_status]
    expectedVariables: {order_status: ""}

  - name: A return waits for a yes
    turns:
      - utterance: I would like to return ord_10000003 for a refund
        expectedTopic: returns
        expectedActions: [start_return]
        expectedStatus: confirming
        expectedVariables: {return_id: ""}
      - utterance: yes
        expectedVariables: {return_id: ret_10000003}

  - name: An open return is not started again
    contextVariables:
      - {name: return_id, value: ret_10000003}
    utterance: Please refund ord_10000003
    expectedTopic: returns
    forbiddenActions: [start_return]
