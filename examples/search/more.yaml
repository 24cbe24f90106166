# turnstep test more.yaml
# Twelve further cases, which nothing was tuned on. The expectations are model-labelled.
name: Search modes, further cases
description: Each kind of request reaches its mode, and that mode's search.
subjectType: AGENT
subjectName: search

stubbedOutputs:
  search:
    results: ["id_01 A matching entry."]

testCases:
  # A beginner's question.
  - utterance: Where can I download last month's invoice?
    expectedTopic: beginner
    expectedActions: [find_help]
  - utterance: Why is my backup taking so long?
    expectedTopic: beginner
    expectedActions: [find_help]
  - utterance: My card expired and I want to pay with a different one
    expectedTopic: beginner
    expectedActions: [find_help]

  # An ambiguous request.
  - utterance: Something looks odd
    expectedTopic: beginner
  - utterance: Can you look into a thing for me?
    expectedTopic: beginner

  # A technical query with filters.
  - utterance: Articles on upload timeouts tagged network
    expectedTopic: advanced
    expectedParameters:
      query_articles: {query: {contains: timeout}, tag: network}
  - utterance: SAML metadata, nothing older than 2025-12-01
    expectedTopic: advanced
    expectedParameters:
      query_articles: {query: {contains: SAML}, since: 2025-12-01}
  - utterance: Give me 3 results on cursor pagination with tag api
    expectedTopic: advanced
    expectedParameters:
      query_articles: {tag: api, limit: 3}

  # A search for accounts and other business records.
  - utterance: Which customer accounts are in Rotterdam?
    expectedTopic: records
    expectedParameters:
      find_records: {query: {contains: Rotterdam}, kind: account}
  - utterance: Pull up Copper Kettle's account
    expectedTopic: records
    expectedParameters:
      find_records: {query: {contains: Copper}, kind: account}
  - utterance: I need a technical contact for Quayside Cargo
    expectedTopic: records
    expectedParameters:
      find_records: {query: {contains: Quayside}, kind: contact}
  - utterance: Was there a support case about a double charge?
    expectedTopic: records
    expectedParameters:
      find_records: {query: {contains: charge}, kind: case}
