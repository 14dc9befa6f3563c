# A shop's settings, with other programs' keys all around.
server:
  port: 8080
spring:
  datasource:
    password: "hunter2"
shop:
  patience: ${SHOP_PATIENCE_FOR_TESTS:2500}
hystrix:
  command:
    default:
      execution.isolation.thread.timeoutInMilliseconds: ${shop.patience}
      circuitBreaker:
        requestVolumeThreshold: "30" # quoted
    Api#find(String,Long):
      execution:
        isolation:
          strategy: SEMAPHORE
      fallback:
        enabled: false
    com.shop.v2:
      threadPoolKeyOverride: café
  threadpool:
    café:
      coreSize: 4
      maxQueueSize: 1200
      queueSizeRejectionThreshold: 1200
  collapser:
    prices:
      timerDelayInMilliseconds: 25
