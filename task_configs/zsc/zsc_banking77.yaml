# The intent of a query to an online bank. The texts of `get_physical_card` ask about a card's PIN, and its name and
# descriptions follow the texts. The size gives every label ten positives.
include: _base.yaml
task: zsc_banking77
version: 1
zsc:
  size: 1500
data_set:
  citation: Casanueva et al. 2020, Efficient Intent Detection with Dual Sentence Encoders
  licence: CC BY 4.0
  tags: [query, intent]
  group: query_intents
  source:
    format: csv
    splits:
      train:
        path: files/banking77/train.csv
        url: https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/train.csv
        sha256: b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b
      test:
        path: files/banking77/test.csv
        url: https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/test.csv
        sha256: d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d
  evaluation: [test]
  training: [train]
  label_column: category
  labels:
    card_arrival:
      questions: Is the customer still waiting for a card that was sent and wants to track it?
      statements: The customer is still waiting for a card that was sent and wants to track it.
    card_linking:
      questions: Does the customer want to link a card to the account in the app?
      statements: The customer wants to link a card to the account in the app.
    exchange_rate:
      questions: Is the customer asking what the exchange rates are or how they are set?
      statements: The customer asks what the exchange rates are or how they are set.
    card_payment_wrong_exchange_rate:
      questions: Did the customer get the wrong exchange rate on a card purchase?
      statements: The customer got the wrong exchange rate on a card purchase.
    extra_charge_on_statement:
      questions: Does the customer see a small unexplained extra charge on the statement?
      statements: The customer sees a small unexplained extra charge on the statement.
    pending_cash_withdrawal:
      questions: Does the customer have a cash withdrawal that is still pending?
      statements: The customer has a cash withdrawal that is still pending.
    fiat_currency_support:
      questions: Is the customer asking which currencies can be held and exchanged?
      statements: The customer asks which currencies can be held and exchanged.
    card_delivery_estimate:
      questions: Is the customer asking how long the delivery of a card takes?
      statements: The customer asks how long the delivery of a card takes.
    automatic_top_up:
      questions: Is the customer asking about automatic top-ups?
      statements: The customer asks about automatic top-ups.
    card_not_working:
      questions: Does the customer have a physical card that does not work?
      statements: The customer has a physical card that does not work.
    exchange_via_app:
      questions: Does the customer want to exchange currencies in the app?
      statements: The customer wants to exchange currencies in the app.
    lost_or_stolen_card:
      questions: Does the customer have a card that was lost or stolen?
      statements: The customer has a card that was lost or stolen.
    age_limit:
      questions: Is the customer asking about the minimum age for opening an account?
      statements: The customer asks about the minimum age for opening an account.
    pin_blocked:
      name: PIN blocked
      questions: Does the customer have a blocked PIN?
      statements: The customer has a blocked PIN.
    contactless_not_working:
      questions: Does the customer have trouble making contactless payments?
      statements: The customer has trouble making contactless payments.
    top_up_by_bank_transfer_charge:
      questions: Is the customer asking whether there is a fee for topping up by bank transfer?
      statements: The customer asks whether there is a fee for topping up by bank transfer.
    pending_top_up:
      questions: Does the customer have a top-up that is still pending?
      statements: The customer has a top-up that is still pending.
    cancel_transfer:
      questions: Does the customer want to cancel a transfer?
      statements: The customer wants to cancel a transfer.
    top_up_limits:
      questions: Is the customer asking about the limits on top-ups?
      statements: The customer asks about the limits on top-ups.
    wrong_amount_of_cash_received:
      questions: Did the customer receive the wrong amount of cash from an ATM?
      statements: The customer received the wrong amount of cash from an ATM.
    card_payment_fee_charged:
      questions: Was the customer charged a fee for paying by card?
      statements: The customer was charged a fee for paying by card.
    transfer_not_received_by_recipient:
      questions: Did the customer send money that the recipient has not received?
      statements: The customer sent money that the recipient has not received.
    supported_cards_and_currencies:
      questions: Is the customer asking which cards and currencies are accepted for adding money?
      statements: The customer asks which cards and currencies are accepted for adding money.
    getting_virtual_card:
      questions: Does the customer want to get a virtual card?
      statements: The customer wants to get a virtual card.
    card_acceptance:
      questions: Is the customer asking where the card is accepted?
      statements: The customer asks where the card is accepted.
    top_up_reverted:
      questions: Did the customer have a top-up reverted or cancelled?
      statements: The customer had a top-up reverted or cancelled.
    balance_not_updated_after_cheque_or_cash_deposit:
      questions: Did the customer make a cash or cheque deposit that is missing from the balance?
      statements: The customer made a cash or cheque deposit that is missing from the balance.
    card_payment_not_recognised:
      questions: Does the customer see a card payment that they did not make?
      statements: The customer sees a card payment that they did not make.
    edit_personal_details:
      questions: Does the customer want to change personal details, such as a name or address?
      statements: The customer wants to change personal details, such as a name or address.
    why_verify_identity:
      questions: Is the customer asking why an identity check is required?
      statements: The customer asks why an identity check is required.
    unable_to_verify_identity:
      questions: Does the customer have trouble passing the identity verification?
      statements: The customer has trouble passing the identity verification.
    get_physical_card:
      name: get card PIN
      questions: Is the customer asking where to find the PIN of a new card?
      statements: The customer asks where to find the PIN of a new card.
    visa_or_mastercard:
      name: Visa or Mastercard
      questions: Is the customer asking about getting a Visa or a Mastercard?
      statements: The customer asks about getting a Visa or a Mastercard.
    topping_up_by_card:
      questions: Is the customer asking about topping up by card?
      statements: The customer asks about topping up by card.
    disposable_card_limits:
      questions: Is the customer asking about the limits on disposable virtual cards?
      statements: The customer asks about the limits on disposable virtual cards.
    compromised_card:
      questions: Does the customer suspect that someone else is using their card?
      statements: The customer suspects that someone else is using their card.
    atm_support:
      name: ATM support
      questions: Is the customer asking which ATMs accept the card?
      statements: The customer asks which ATMs accept the card.
    direct_debit_payment_not_recognised:
      questions: Does the customer see a direct debit that they did not set up?
      statements: The customer sees a direct debit that they did not set up.
    passcode_forgotten:
      questions: Has the customer forgotten the passcode of the app?
      statements: The customer has forgotten the passcode of the app.
    declined_cash_withdrawal:
      questions: Did the customer have a cash withdrawal declined at an ATM?
      statements: The customer had a cash withdrawal declined at an ATM.
    pending_card_payment:
      questions: Does the customer have a card payment that is still pending?
      statements: The customer has a card payment that is still pending.
    lost_or_stolen_phone:
      questions: Does the customer have a phone that was lost or stolen?
      statements: The customer has a phone that was lost or stolen.
    request_refund:
      questions: Does the customer want a refund for a purchase?
      statements: The customer wants a refund for a purchase.
    declined_transfer:
      questions: Did the customer have a transfer declined?
      statements: The customer had a transfer declined.
    Refund_not_showing_up:
      name: refund not showing up
      questions: Is the customer waiting for a refund that has not appeared in the account?
      statements: The customer is waiting for a refund that has not appeared in the account.
    declined_card_payment:
      questions: Did the customer have a card payment declined?
      statements: The customer had a card payment declined.
    pending_transfer:
      questions: Does the customer have a transfer that is still pending?
      statements: The customer has a transfer that is still pending.
    terminate_account:
      questions: Does the customer want to close the account?
      statements: The customer wants to close the account.
    card_swallowed:
      questions: Does the customer have a card that an ATM did not give back?
      statements: The customer has a card that an ATM did not give back.
    transaction_charged_twice:
      questions: Was the customer charged twice for the same transaction?
      statements: The customer was charged twice for the same transaction.
    verify_source_of_funds:
      questions: Is the customer asking about checking where the money in the account came from?
      statements: The customer asks about checking where the money in the account came from.
    transfer_timing:
      questions: Is the customer asking how long a transfer takes to arrive?
      statements: The customer asks how long a transfer takes to arrive.
    reverted_card_payment?:
      name: reverted card payment
      questions: Did the customer have a card payment reverted?
      statements: The customer had a card payment reverted.
    change_pin:
      name: change PIN
      questions: Does the customer want to change the PIN?
      statements: The customer wants to change the PIN.
    beneficiary_not_allowed:
      questions: Is the customer not allowed to send money to a beneficiary?
      statements: The customer is not allowed to send money to a beneficiary.
    transfer_fee_charged:
      questions: Was the customer charged a fee for a transfer?
      statements: The customer was charged a fee for a transfer.
    receiving_money:
      questions: Is the customer asking how to receive money, such as a salary, from someone else?
      statements: The customer asks how to receive money, such as a salary, from someone else.
    failed_transfer:
      questions: Did the customer make a transfer that failed?
      statements: The customer made a transfer that failed.
    transfer_into_account:
      questions: Is the customer asking how to add money to the account by bank transfer?
      statements: The customer asks how to add money to the account by bank transfer.
    verify_top_up:
      questions: Is the customer asking about the verification code for a top-up?
      statements: The customer asks about the verification code for a top-up.
    getting_spare_card:
      questions: Does the customer want an additional card?
      statements: The customer wants an additional card.
    top_up_by_cash_or_cheque:
      questions: Does the customer want to top up with cash or a cheque?
      statements: The customer wants to top up with cash or a cheque.
    order_physical_card:
      questions: Does the customer want to order a physical card?
      statements: The customer wants to order a physical card.
    virtual_card_not_working:
      questions: Does the customer have a virtual card that does not work?
      statements: The customer has a virtual card that does not work.
    wrong_exchange_rate_for_cash_withdrawal:
      questions: Did the customer get the wrong exchange rate on a cash withdrawal?
      statements: The customer got the wrong exchange rate on a cash withdrawal.
    get_disposable_virtual_card:
      questions: Is the customer asking how to get or use a disposable virtual card?
      statements: The customer asks how to get or use a disposable virtual card.
    top_up_failed:
      questions: Did the customer make a top-up that failed?
      statements: The customer made a top-up that failed.
    balance_not_updated_after_bank_transfer:
      questions: Did the customer make a bank transfer that is still missing from the balance?
      statements: The customer made a bank transfer that is still missing from the balance.
    cash_withdrawal_not_recognised:
      questions: Does the customer see a cash withdrawal that they did not make?
      statements: The customer sees a cash withdrawal that they did not make.
    exchange_charge:
      questions: Is the customer asking about the fee for exchanging currencies?
      statements: The customer asks about the fee for exchanging currencies.
    top_up_by_card_charge:
      questions: Is the customer asking whether there is a fee for topping up by card?
      statements: The customer asks whether there is a fee for topping up by card.
    activate_my_card:
      questions: Does the customer want to activate a card?
      statements: The customer wants to activate a card.
    cash_withdrawal_charge:
      questions: Was the customer charged a fee for withdrawing cash?
      statements: The customer was charged a fee for withdrawing cash.
    card_about_to_expire:
      questions: Does the customer have a card that is about to expire?
      statements: The customer has a card that is about to expire.
    apple_pay_or_google_pay:
      name: Apple Pay or Google Pay
      questions: Is the customer asking about using Apple Pay or Google Pay?
      statements: The customer asks about using Apple Pay or Google Pay.
    verify_my_identity:
      questions: Is the customer asking how to verify their identity?
      statements: The customer asks how to verify their identity.
    country_support:
      questions: Is the customer asking in which countries the service is available?
      statements: The customer asks in which countries the service is available.
