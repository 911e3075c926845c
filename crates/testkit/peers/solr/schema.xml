<schema name="rows" version="1.7">
  <fieldType name="string" class="solr.StrField" docValues="true"/>
  <fieldType name="long" class="solr.LongPointField" docValues="true"/>
  <fieldType name="double" class="solr.DoublePointField" docValues="true"/>
  <fieldType name="text" class="solr.TextField">
    <analyzer><tokenizer name="standard"/></analyzer>
  </fieldType>
  <field name="id" type="string" required="true"/>
  <field name="_version_" type="long" indexed="false" stored="false"/>
  <dynamicField name="*_s" type="string"/>
  <dynamicField name="*_l" type="long"/>
  <dynamicField name="*_d" type="double"/>
  <dynamicField name="*_t" type="text"/>
  <uniqueKey>id</uniqueKey>
</schema>
