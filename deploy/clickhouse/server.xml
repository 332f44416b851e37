<!-- For servers named one to four. docker-compose.yml uses the cluster `pairs`, and the workflow
     in .github the other two. SHARD must fit the cluster that is used. -->
<clickhouse>
  <macros>
    <shard from_env="SHARD"/>
    <replica from_env="REPLICA"/>
  </macros>
  <zookeeper>
    <node><host>keeper</host><port>9181</port></node>
  </zookeeper>
  <remote_servers>
    <replicas>
      <secret>only-for-tests</secret>
      <shard>
        <internal_replication>true</internal_replication>
        <replica><host>one</host><port>9000</port></replica>
        <replica><host>two</host><port>9000</port></replica>
        <replica><host>three</host><port>9000</port></replica>
      </shard>
    </replicas>
    <shards>
      <secret>only-for-tests</secret>
      <shard>
        <internal_replication>true</internal_replication>
        <replica><host>one</host><port>9000</port></replica>
        <replica><host>two</host><port>9000</port></replica>
        <replica><host>three</host><port>9000</port></replica>
      </shard>
      <shard>
        <internal_replication>true</internal_replication>
        <replica><host>four</host><port>9000</port></replica>
      </shard>
    </shards>
    <pairs>
      <secret>only-for-tests</secret>
      <shard>
        <internal_replication>true</internal_replication>
        <replica><host>one</host><port>9000</port></replica>
        <replica><host>two</host><port>9000</port></replica>
      </shard>
      <shard>
        <internal_replication>true</internal_replication>
        <replica><host>three</host><port>9000</port></replica>
        <replica><host>four</host><port>9000</port></replica>
      </shard>
    </pairs>
  </remote_servers>
</clickhouse>
