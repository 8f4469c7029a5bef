package shop;

import com.google.protobuf.ByteString;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import pubsub.v1.Durable;
import pubsub.v1.Message;
import pubsub.v1.PublishRequest;

/** The shop's three services: order CHANNEL FILE..., cache and bill. */
public final class Shop {
  private Shop() {}

  /** Runs the service that the command line names. */
  public static void main(String[] args) throws IOException, InterruptedException {
    List<String> words = List.of(args);
    try (var bus = new Bus(System.getenv().getOrDefault("PUBSUB_SERVER", "127.0.0.1:50051"))) {
      if (words.size() > 2 && words.get(0).equals("order")) {
        order(bus, words.get(1), words.stream().skip(2).map(Path::of).toList());
      } else if (words.equals(List.of("cache"))) {
        cache(bus);
      } else if (words.equals(List.of("bill"))) {
        bill(bus);
      } else {
        System.err.println("usage: shop order CHANNEL FILE... | cache | bill");
        System.exit(1);
      }
    }
  }

  /** Publishes each file as an order. */
  private static void order(Bus bus, String channel, List<Path> files)
      throws IOException, InterruptedException {
    var orders = new ArrayList<PublishRequest>();
    for (Path file : files) {
      orders.add(PublishRequest.newBuilder()
          .setChannel(channel)
          .setPayload(ByteString.copyFrom(Files.readAllBytes(file)))
          .putHeaders("order", file.getFileName().toString())
          .build());
    }
    long receivers = orders.size() == 1 ? bus.publish(orders.get(0)) : bus.publishAll(orders);
    System.out.println("published " + orders.size() + ", received " + receivers);
  }

  /** Keeps each order's ETag, and forgets them all whenever one may be stale. */
  private static void cache(Bus bus) throws InterruptedException {
    Map<String, String> etags = new ConcurrentHashMap<>();
    Runnable clear = () -> {
      System.out.println("cleared " + etags.size());
      etags.clear();
    };
    Consumer<Message> update = message -> {
      String name = message.getHeadersOrDefault("order", "");
      if (message.getChannel().equals("cache.clear")) {
        clear.run();
      } else if (!name.isEmpty()) {
        etags.put(name, digest(message));
        System.out.println(String.join(" ", "cached", message.getChannel(), name, etags.get(name)));
      }
    };
    Bus.reconnecting(
        () -> bus.subscribe(List.of("cache.clear"), List.of("orders.*"), clear, update));
  }

  /** Bills every order, even those that were published while this was not running. */
  private static void bill(Bus bus) throws InterruptedException {
    Consumer<Message> charge = message -> {
      String name = message.getHeadersOrDefault("order", "");
      if (name.isEmpty()) {
        throw new IllegalArgumentException("the order has no name");
      }
      System.out.println(String.join(" ", "billed", message.getChannel(), name, digest(message)));
    };
    Durable billing =
        Durable.newBuilder().setName("billing").addPatterns("orders.*").setMaxFailures(3).build();
    Bus.reconnecting(() -> bus.consume(billing, charge));
  }

  private static String digest(Message message) {
    try {
      byte[] payload = message.getPayload().toByteArray();
      return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(payload));
    } catch (NoSuchAlgorithmException e) {
      throw new AssertionError("every Java has SHA-256", e);
    }
  }
}
