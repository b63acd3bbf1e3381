Feature: Cancelling an order

  Scenario: Cancelling puts the goods back in stock
    Given a chair priced at 80 with 5 in stock
    And a customer who has ordered 3 of them
    When the customer cancels the order
    Then the order is cancelled
    When the clerk looks up the chair
    Then 5 are in stock
