sources:
  - name: shop
    schema: "{{ env_var('SHOP_SCHEMA', 'pgkeras_demo') }}"
    tables:
      - name: customers

models:
  - name: churn
    data_tests:
      - pgkeras.metric:
          arguments: {metric: roc_auc, at_least: "{{ var('least_auc', 0.8) }}"}
